// toolgate.yaml keeps each search to the user's own tenant.

@id("staff-inventory")
permit (principal in Group::"staff", action == Action::"inventory_search", resource);
