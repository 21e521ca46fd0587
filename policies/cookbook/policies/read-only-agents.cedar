@id("staff-notes")
permit (principal in Group::"staff", action in [Action::"note_read", Action::"note_write"], resource);

// An agent only reads, until entities.json puts it among the writers. So a new one starts safe.
@id("read-only-agent")
@reason("This agent may only read.")
forbid (principal, action in Action::"write", resource)
unless { context.agent in Fleet::"writers" };
