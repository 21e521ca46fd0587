@id("staff-calculate")
permit (principal in Group::"staff", action in Action::"plugin:calculator", resource);
