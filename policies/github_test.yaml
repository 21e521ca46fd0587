# yaml-language-server: $schema=../schemas/policy_test.json
users: [u-1042, u-3001, stranger]
scopes: issues:write
facts:
  - {uid: {type: Repo, id: acme/shop}, attrs: {tenant: acme, private: true}}
calls:
  read: {tool: github_issue_get, input: {owner: octocat, repo: hello-world, number: 1}}
  comment-in-public: {tool: github_issue_comment, input: {owner: octocat, repo: hello-world, number: 1, body: Hello}}
  comment-in-private: {tool: github_issue_comment, input: &comment {owner: acme, repo: shop, number: 1, body: Hello}}
  comment-without-scope: {tool: github_issue_comment, input: *comment, scopes: []}
  unknown-repository: {tool: github_issue_list, input: {owner: someone, repo: else}}
expect:
  - {users: u-1042, calls: [read, comment-in-private], outcome: allow}
  - {users: u-1042, calls: comment-in-public, outcome: acknowledge, reasons: public-repo}
  - {calls: unknown-repository, outcome: missing}
