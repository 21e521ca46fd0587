# yaml-language-server: $schema=schemas/toolgate.json
# What each plugin is granted. Who may call what is in policies/.
# A {name} is filled in for each call, from its arguments or the facts about its user.
# A secret is in the encrypted store: put it there with "toolgate secret set NAME".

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
        # mail, set both URLs, remove the next line and restore the one after it.
        inbox: true
        # secret: mail_token

  inventory:
    sql:
      inventory:
        dsn: sqlite:inventory.db
        # The plugin knows these only by name, and the host fills in the tenant.
        statements:
          search:
            sql: >
              select sku, name, category, quantity, unit_price from items
              where tenant = $1
              and (lower(name) like lower($2) escape '!' or lower(sku) like lower($2) escape '!')
              and ($3 = '' or lower(category) = lower($3))
              and sku > $4 order by sku limit $5
            params: ["{principal.tenant}", any, any, any, any]
            max: 1
          categories:
            sql: select distinct category from items where tenant = $1 order by category
            params: ["{principal.tenant}"]
            max: 1

  files:
    # Each user has a folder of their own. Only files_write can change it, as the others are read tools.
    files:
      - {path: "./files/{principal.id}", mount: /files, write: true}

  country:
    config: {url: https://api.worldbank.org/v2}
    http:
      - url: "https://api.worldbank.org/v2/country/{country}"
        methods: [GET]
        fields: {format: json}
        max: 1
      # The service takes only codes, so a name is sought in its list.
      - url: https://api.worldbank.org/v2/country
        methods: [GET]
        fields: {format: json, per_page: 400, page: any}
        max: 3

  incident:
    # Put your operations service in all three URLs.
    config: {url: https://ops.example.com/v1}
    http:
      - url: "https://ops.example.com/v1/workers/{worker}/health"
        tools: [read_health]
        methods: [GET]
        secret: ops_token
        fields: {}
        max: 1
      - url: "https://ops.example.com/v1/workers/{worker}/restart"
        tools: [restart_worker]
        methods: [POST]
        secret: ops_token
        fields: {reason: "{reason}"}

  github:
    config: {url: https://api.github.com}
    # Whatever else the token can do, a call reaches only the repository that
    # policy saw, and sends only its own arguments.
    http:
      - url: "https://api.github.com/repos/{owner}/{repo}/issues"
        tools: [github_issue_list]
        methods: [GET]
        secret: github_token
        fields: {state: "{state}", labels: "{labels}", page: "{page}", per_page: "{per_page}"}
        max: 1
      - url: "https://api.github.com/repos/{owner}/{repo}/issues/{number}"
        tools: [github_issue_get]
        methods: [GET]
        secret: github_token
        fields: {}
        max: 1
      - url: "https://api.github.com/repos/{owner}/{repo}/issues/{number}/comments"
        tools: [github_issue_get]
        methods: [GET]
        secret: github_token
        fields: {page: "{comments_page}"}
        max: 1
      - url: "https://api.github.com/repos/{owner}/{repo}/issues/{number}/comments"
        tools: [github_issue_comment]
        methods: [POST]
        secret: github_token
        fields: {body: "{body}"}
      - url: "https://api.github.com/repos/{owner}/{repo}/issues"
        tools: [github_issue_create]
        methods: [POST]
        secret: github_token
        fields: {title: "{title}", body: "{body}", labels: "{labels}"}

tools:
  notification_send:
    # Policy decides by the recipient's domain, and defers one that it has no facts about.
    resource: {type: Domain, id: "{recipient}", as: email_domain, missing: defer}

  # An agent that was given results with both labels must ask before it sends anything out.
  inventory_search: {labels: [private]}

  # A path needs no facts.
  files_list: {resource: &path {type: Path, id: "{path}", as: path, missing: empty}, labels: [private]}
  files_read: {resource: *path, labels: [private]}
  files_write: {resource: *path}

  # A worker or a repository that is not in the facts is denied, and so is a caller without the scope.
  read_health: {resource: &worker {type: Worker, id: "{worker}"}, scope: "workers:read"}
  restart_worker: {resource: *worker, scope: "workers:restart"}

  # Anyone can write an issue. Give a private repository "labels": ["private"] in entities.json.
  github_issue_list: {resource: &repo {type: Repo, id: "{owner}/{repo}", as: lowercase}, labels: [untrusted]}
  github_issue_get: {resource: *repo, labels: [untrusted]}
  github_issue_comment: {resource: *repo, scope: "issues:write"}
  github_issue_create: {resource: *repo, scope: "issues:write"}
