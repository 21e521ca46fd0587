package config

// A Suite is a test of the policies: every one of its calls, by each of its users through each of its agents.
type Suite struct {
	Place  Place
	Users  []string `yaml:"users" required:"true" doc:"Ids of users. One who is not in the facts starts with stranger."`
	Agents []string `yaml:"agents" doc:"Names of agents."`
	Fixture
	Calls  map[string]SuiteCall `yaml:"calls" required:"true" doc:"The calls, by name."`
	Expect []Expectation        `yaml:"expect" doc:"Outcomes. A case that is not listed must be denied."`
}

// A Fixture is what the host would find out for itself.
type Fixture struct {
	Scopes []string `yaml:"scopes" doc:"The caller's scopes."`
	Now    *Moment  `yaml:"now" doc:"The clock."`
	// Labels and Usage are those from before the call.
	Labels []string          `yaml:"labels" doc:"The labels that the agent holds before the call."`
	Usage  map[string]string `yaml:"usage" doc:"Where counters stand before the call."`
	Facts  []JSON            `yaml:"facts" doc:"Entities, in place of those with the same uid."`
}

// A SuiteCall has a fixture that lies over its suite's.
type SuiteCall struct {
	Place Place
	Tool  string `yaml:"tool" required:"true"`
	Input JSON   `yaml:"input"`
	Fixture
}

// An Expectation is the outcome of some of a suite's cases. A nil list stands for all.
type Expectation struct {
	Place     Place
	Users     []string `yaml:"users"`
	Agents    []string `yaml:"agents"`
	Calls     []string `yaml:"calls"`
	Outcome   string   `yaml:"outcome" required:"true" enum:"allow,warn,acknowledge,escalate,defer,deny,invalid,missing,error"`
	Reasons   []string `yaml:"reasons" doc:"All the ids of rules that the caller is told."`
	Approvers []string `yaml:"approvers" doc:"The group of each escalation."`
}
