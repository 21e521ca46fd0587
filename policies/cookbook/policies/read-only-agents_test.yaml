# yaml-language-server: $schema=../../../schemas/policy_test.json
users: [clerk, stranger]
agents: [assistant, researcher, brand-new]
calls:
  read: {tool: note_read}
  write: {tool: note_write}
expect:
  - {users: clerk, calls: read, outcome: allow}
  - {users: clerk, calls: write, agents: assistant, outcome: allow}
  - {users: clerk, calls: write, agents: [researcher, brand-new], outcome: deny, reasons: read-only-agent}
