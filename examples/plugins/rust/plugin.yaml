name: rust
version: 1.0.0
tools:
  - name: rust_report
    description: Count this user's calls, and report the count to a service.
    export: report
needs:
  state: true
  http: [{url: "https://counts.example.com/v1", methods: [POST]}]
