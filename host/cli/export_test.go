package cli

// StoreOf is for running the verbs on PostgreSQL.
var StoreOf = &storeOf
