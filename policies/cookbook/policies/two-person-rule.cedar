@id("operations-drop")
permit (principal in Group::"operations", action == Action::"database_drop", resource);

// Each escalation needs a person of its own, and never the user. These cover every destructive tool, today's and later ones.
@id("destructive-needs-a-colleague")
@escalate("operations")
forbid (principal, action in Action::"destructive", resource);

@id("destructive-needs-security")
@escalate("security")
forbid (principal, action in Action::"destructive", resource);
