// A level is 0 for public, 1 for internal, 2 for confidential and 3 for secret.
// toolgate.yaml defers a document that has not been classified.

@id("cleared-documents")
permit (principal in Group::"staff", action == Action::"document_read", resource)
when { resource.level == 0 || principal has clearance && principal.clearance >= resource.level };

@id("confidential-document")
@warn("This document is confidential. Do not pass it on.")
forbid (principal, action == Action::"document_read", resource)
when { resource.level == 2 };

@id("secret-document")
@acknowledge("This shows a secret document to a model.")
forbid (principal, action == Action::"document_read", resource)
when { resource.level >= 3 };
