# yaml-language-server: $schema=../schemas/policy_test.json
# Every call is tried for every user. Whatever is not under expect must be denied.
users: [u-1042, stranger]
facts:
  - {uid: {type: Domain, id: new.example}, attrs: {class: pending}}
calls:
  internal: {tool: notification_send, input: {recipient: a@corp.example, template: welcome}}
  external: {tool: notification_send, input: {recipient: a@partner.example, template: welcome}}
  blocklisted: {tool: notification_send, input: {recipient: a@BLOCKED.example, template: welcome}}
  unclassified: {tool: notification_send, input: {recipient: a@new.example, template: welcome}}
  unknown: {tool: notification_send, input: {recipient: a@elsewhere.example, template: welcome}}
expect:
  - {users: u-1042, calls: internal, outcome: allow}
  - {users: u-1042, calls: external, outcome: acknowledge, reasons: external-recipient}
  - {users: u-1042, calls: blocklisted, outcome: deny, reasons: blocklisted-domain}
  - {users: u-1042, calls: unclassified, outcome: defer, reasons: unclassified-domain}
  - {users: u-1042, calls: unknown, outcome: defer, reasons: facts-missing}
