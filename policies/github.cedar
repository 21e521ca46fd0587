// toolgate.yaml denies a repository that is not in entities.json. Write its id there in lower case.

@id("staff-own-repos")
permit (
  principal in Group::"staff",
  action in [Action::"github_issue_get", Action::"github_issue_list", Action::"github_issue_comment", Action::"github_issue_create"],
  resource
)
when { principal has tenant && principal.tenant == resource.tenant };

@id("public-repo")
@acknowledge("Anyone can read what is posted in this repository.")
forbid (principal, action in [Action::"github_issue_comment", Action::"github_issue_create"], resource)
unless { resource.private };
