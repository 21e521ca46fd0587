# yaml-language-server: $schema=../schemas/policy_test.json
users: [u-1042]
calls:
  send-after-one: {tool: notification_send, input: &mail {recipient: a@corp.example, template: welcome}, labels: untrusted}
  send-after-both: {tool: notification_send, input: *mail, labels: [untrusted, private]}
expect:
  - {calls: send-after-one, outcome: allow}
  - {calls: send-after-both, outcome: acknowledge, reasons: untrusted-and-private}
