# yaml-language-server: $schema=../../../schemas/policy_test.json
users: [engineer]
agents: assistant
labels: [untrusted, private]
calls:
  read-on: {tool: mail_read}
  send: {tool: mail_send}
  send-after-private-alone: {tool: mail_send, labels: private}
  drop: {tool: database_drop, labels: untrusted}
expect:
  - {calls: [read-on, send-after-private-alone], outcome: allow}
  - {calls: send, outcome: acknowledge, reasons: untrusted-and-private}
  - {calls: drop, outcome: deny, reasons: untrusted-and-destructive}
