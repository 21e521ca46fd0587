# yaml-language-server: $schema=../../../schemas/policy_test.json
users: [engineer, officer, clerk]
agents: assistant
calls:
  drop: {tool: database_drop}
expect:
  - {users: engineer, outcome: escalate, approvers: [operations, security]}
