# yaml-language-server: $schema=../../../schemas/policy_test.json
users: [guest, clerk, accountant, officer, stranger]
calls:
  public: {tool: document_read, input: {id: handbook}}
  confidential: {tool: document_read, input: {id: roadmap}}
  secret: {tool: document_read, input: {id: merger}}
  unclassified: {tool: document_read, input: {id: draft}}
  declassified:
    tool: document_read
    input: {id: merger}
    facts: {uid: {type: Document, id: merger}, attrs: {level: 0}}
expect:
  - {users: &staff [guest, clerk, accountant, officer], calls: [public, declassified], outcome: allow}
  - {users: [accountant, officer], calls: confidential, outcome: warn, reasons: confidential-document}
  - {users: officer, calls: secret, outcome: acknowledge, reasons: secret-document}
  - {users: *staff, calls: unclassified, outcome: defer, reasons: facts-missing}
