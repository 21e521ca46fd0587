# yaml-language-server: $schema=../../../schemas/policy_test.json
users: [accountant, clerk]
agents: assistant
calls:
  at-100: {tool: payment_refund, input: {amount: 100}}
  over-100: {tool: payment_refund, input: {amount: 100.01}}
  at-1000: {tool: payment_refund, input: {amount: 1000}}
  over-1000: {tool: payment_refund, input: {amount: 1000.01}}
  no-amount: {tool: payment_refund}
  too-fine: {tool: payment_refund, input: {amount: 100.00001}}
expect:
  - {users: accountant, calls: at-100, outcome: allow}
  - {users: accountant, calls: [over-100, at-1000], outcome: acknowledge, reasons: refund-over-100}
  - {users: accountant, calls: [over-1000, no-amount], outcome: deny, reasons: refund-over-1000}
  - {calls: too-fine, outcome: invalid}
