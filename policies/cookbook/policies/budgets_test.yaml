# yaml-language-server: $schema=../../../schemas/policy_test.json
users: [accountant, clerk]
agents: assistant
usage: {transferred: 450}
calls:
  reaches-500: {tool: payment_transfer, input: {amount: 50}}
  passes-500: {tool: payment_transfer, input: {amount: 50.01}}
  passes-5000: {tool: payment_transfer, input: {amount: 1}, usage: {transferred: 5000}}
expect:
  - {users: accountant, calls: reaches-500, outcome: allow}
  - {users: accountant, calls: passes-500, outcome: escalate, reasons: over-500-a-day, approvers: finance}
  - {users: accountant, calls: passes-5000, outcome: defer, reasons: over-5000-a-day}
