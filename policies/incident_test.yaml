# yaml-language-server: $schema=../schemas/policy_test.json
users: [u-1042, u-3001, stranger]
agents: [incident, assistant]
scopes: [workers:read, workers:restart]
calls:
  health: {tool: read_health, input: {worker: worker-7}}
  restart: {tool: restart_worker, input: &restart {worker: worker-7, reason: stuck}}
  restart-without-scope: {tool: restart_worker, input: *restart, scopes: workers:read}
expect:
  - {users: u-1042, agents: incident, calls: health, outcome: allow}
  - {users: u-1042, agents: incident, calls: restart, outcome: escalate, reasons: restart-needs-approval, approvers: security}
