# yaml-language-server: $schema=../../schemas/toolgate.json
timezone: Europe/Berlin

plugins:
  office:
    # A grant that lets data out is what makes context.egress true.
    http: [{url: https://mail.example.com/v1/send, methods: [POST], tools: [mail_send]}]

tools:
  record_read: {resource: {type: Record, id: "{ids}"}}
  document_read: {resource: {type: Document, id: "{id}", missing: defer}}
  page_read: {labels: [untrusted]}
  mail_read: {labels: [private]}

usage:
  transferred: {tools: [payment_transfer], sum: amount, window: 24h}
