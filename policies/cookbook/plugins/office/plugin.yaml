# yaml-language-server: $schema=../../../../schemas/plugin.json
# These tools are only described. Policy is checked and tested without a module.
name: office
tools:
  - name: record_read
    effect: read
    input: {type: object, required: [ids], properties: {ids: {type: array, items: {type: string}}}}
  - name: document_read
    effect: read
    input: {type: object, required: [id], properties: {id: {type: string}}}
  - name: payment_refund
    input: {type: object, properties: {amount: {type: number, description: "Default: all of the payment."}}}
  - name: payment_transfer
    input: {type: object, required: [amount], properties: {amount: {type: number, minimum: 0}}}
  - {name: release_deploy}
  - {name: database_drop, effect: destructive}
  - {name: note_read, effect: read}
  - {name: note_write}
  - {name: page_read, effect: read}
  - {name: mail_read, effect: read}
  - {name: mail_send}
