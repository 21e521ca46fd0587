# yaml-language-server: $schema=../schemas/policy_test.json
users: [u-1042, u-3001, stranger]
calls:
  add: {tool: calculator, input: {operation: add, a: "1", b: "2"}}
expect:
  - {users: [u-1042, u-3001], outcome: allow}
