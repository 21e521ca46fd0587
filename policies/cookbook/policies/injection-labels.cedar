// toolgate.yaml says which tools give which label.

@id("staff-mail-and-pages")
permit (principal in Group::"staff", action in [Action::"page_read", Action::"mail_read", Action::"mail_send"], resource);

@id("untrusted-and-private")
@acknowledge("This agent has read untrusted text and private data, and this call can send data out.")
forbid (principal, action, resource)
when { context.egress && context.labels.containsAll(["untrusted", "private"]) };

// Nor should an outsider's text be able to destroy anything.
@id("untrusted-and-destructive")
@reason("This agent has read untrusted text. Start a new one, and clear its labels.")
forbid (principal, action in Action::"destructive", resource)
when { context.labels.contains("untrusted") };
