name: c
version: 1.0.0
tools:
  - name: c_greet
    description: Return the configured greeting, and the arguments.
    export: greet
    effect: read
    input: {type: object, properties: {name: {type: string}}}
