# yaml-language-server: $schema=../../../schemas/policy_test.json
users: [clerk, guest, stranger]
calls:
  acme: {tool: record_read, input: {ids: [acme-1]}}
  globex: {tool: record_read, input: {ids: [globex-1]}}
  both: {tool: record_read, input: {ids: [acme-1, globex-1]}}
  absent: {tool: record_read, input: {ids: [acme-2]}}
expect:
  - {users: clerk, calls: acme, outcome: allow}
  - {users: guest, calls: globex, outcome: allow}
  - {users: [clerk, guest], calls: both, outcome: deny, reasons: own-tenant-only}
  - {calls: absent, outcome: missing}
