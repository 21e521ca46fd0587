// Only a permit grants. Each forbid below restricts it, and says how.
// A recipient's domain is classified in entities.json.

@id("staff-notify")
permit (principal in Group::"staff", action == Action::"notification_send", resource);

@id("external-recipient")
@acknowledge("This message leaves the organisation.")
forbid (principal, action == Action::"notification_send", resource)
when { resource.class == "external" };

@id("blocklisted-domain")
@reason("The recipient's domain is on the blocklist.")
forbid (principal, action == Action::"notification_send", resource)
when { resource.class == "blocklisted" };

// A domain that is not in entities.json at all is deferred by toolgate.yaml.
// This rule does the same for one whose class is none of the three above.
@id("unclassified-domain")
@defer
@reason("The recipient's domain has not been classified yet.")
forbid (principal, action == Action::"notification_send", resource)
unless { ["internal", "external", "blocklisted"].contains(resource.class) };
