# yaml-language-server: $schema=../../../schemas/policy_test.json
users: [engineer, clerk]
agents: assistant
calls:
  opening: {tool: release_deploy, now: 2030-01-07T08:00:00Z}
  too-early: {tool: release_deploy, now: 2030-01-07T07:59:59Z}
  opening-in-summer: {tool: release_deploy, now: 2030-07-01T07:00:00Z}
  closing: {tool: release_deploy, now: 2030-01-07T17:00:00+01:00}
  saturday: {tool: release_deploy, now: 2030-01-12T12:00:00+01:00}
  holiday: {tool: release_deploy, now: 2030-12-25T12:00:00+01:00}
expect:
  - {users: engineer, calls: [opening, opening-in-summer], outcome: allow}
  - {users: engineer, calls: [too-early, closing, saturday, holiday], outcome: escalate, reasons: outside-business-hours, approvers: security}
