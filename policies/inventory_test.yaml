# yaml-language-server: $schema=../schemas/policy_test.json
users: [u-1042, u-3001, stranger]
calls:
  search: {tool: inventory_search, input: {category: Electronics}}
expect:
  - {users: [u-1042, u-3001], outcome: allow}
