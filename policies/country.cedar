@id("staff-country")
permit (principal in Group::"staff", action == Action::"country_lookup", resource);
