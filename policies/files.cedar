// toolgate.yaml gives each user a folder of their own. The resource is a path
// in it, such as Path::"/notes/plan.md", however the caller spelled that.
// It is in each folder above it, so a rule can say: resource in Path::"/notes".

@id("staff-files")
permit (
  principal in Group::"staff",
  action in [Action::"files_list", Action::"files_read", Action::"files_write"],
  resource
);
