# yaml-language-server: $schema=../schemas/policy_test.json
users: [u-1042, stranger]
calls:
  list: {tool: files_list, input: {path: /}}
  read: {tool: files_read, input: {path: /notes/plan.md}}
  write: {tool: files_write, input: {path: /notes/plan.md, content: hello}}
expect:
  - {users: u-1042, outcome: allow}
