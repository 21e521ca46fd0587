@id("staff-records")
permit (principal in Group::"staff", action == Action::"record_read", resource);

// As a forbid, this holds whatever permit is added later. A user with no tenant gets nothing.
@id("own-tenant-only")
@reason("The record belongs to another tenant.")
forbid (principal, action, resource is Record)
unless { principal has tenant && principal.tenant == resource.tenant };
