// context.local is the time in toolgate.yaml's timezone, with its summer time.

@id("operations-deploy")
permit (principal in Group::"operations", action == Action::"release_deploy", resource);

@id("outside-business-hours")
@escalate("security")
@reason("Releases go out on working days, from 9:00 to 17:00 in Berlin.")
forbid (principal, action == Action::"release_deploy", resource)
when {
  ["saturday", "sunday"].contains(context.local.weekday) || context.local.date like "*-12-25" ||
  context.local.time < duration("9h") || context.local.time >= duration("17h")
};
