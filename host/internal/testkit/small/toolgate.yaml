# What each plugin is granted. Who may call what is in policies/.

plugins:
  notify:
    config:
      sender: desk@corp.example
      url: https://mail.example.com/v1/send
    http:
      - url: https://mail.example.com/v1/send
        methods: [POST]
        # One message per call, and only to the recipient that policy saw.
        fields: {from: desk@corp.example, to: "{recipient}", subject: any, text: any}
        # Mail stays on this machine: read it with "toolgate inbox". To send real
        # mail, set both URLs, remove the next line and restore those about mail_token.
        inbox: true
        # secret: mail_token

# secrets:
#   mail_token: {env: MAIL_TOKEN}

tools:
  notification_send:
    # Policy decides by the recipient's domain, and defers one that it has no facts about.
    resource: {type: Domain, id: "{recipient}", as: email_domain, missing: defer}
