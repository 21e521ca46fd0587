# yaml-language-server: $schema=../schemas/policy_test.json
users: [u-1042, stranger]
calls:
  japan: {tool: country_lookup, input: {country: JP}}
expect:
  - {users: u-1042, outcome: allow}
