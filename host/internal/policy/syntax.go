package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
)

var (
	// Cedar's parsers give the position only in their message. That of policies adds the token which it would have read next.
	parserMessage = regexp.MustCompile(`(?s)^.*?:(\d+):(\d+):? *("(?:\\.|[^"\\])*": )?(.*)`)
	roughToken    = regexp.MustCompile(`//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\])*"|\w+|[=!<>]=|&&|\|\||::|\S`)
	pastItsCause  = regexp.MustCompile(`^(exact got|expected|unexpected|invalid primary)`)
	needs         = regexp.MustCompile(`(?s)^exact got (.*) want (\S+)$`)
	methodFault   = regexp.MustCompile("^`(\\w+)` is (not )?a")
)

// syntaxError says what Cedar's parser means, and where.
func syntaxError(file File, err error) error {
	at, message := config.Place{File: file.Name}, err.Error()
	match := parserMessage.FindStringSubmatch(message)
	if match != nil {
		at.Line, _ = strconv.Atoi(match[1])
		at.Column, _ = strconv.Atoi(match[2])
		message = match[4]
	}
	var advice string
	if match != nil && match[3] != "" {
		at, message, advice = culprit(file, at, message, match[3] == `"": `)
	}
	return at.Errorf("this is not valid Cedar: %s", strings.TrimSuffix(message+"; "+advice, "; "))
}

// culprit goes back from the token that the parser would have read next, to the one that it could not take.
func culprit(file File, next config.Place, message string, atEnd bool) (_ config.Place, _, advice string) {
	var read [][]int
	line, column, from := 1, 1, 0
	for _, token := range roughToken.FindAllIndex(file.Content, -1) {
		step := config.PlaceAt("", file.Content[from:], token[0]-from)
		if line, column, from = line+step.Line-1, map[bool]int{true: column - 1}[step.Line == 1]+step.Column, token[0]; !atEnd && cmp.Or(line-next.Line, column-next.Column) >= 0 {
			break
		} else if isComment := file.Content[from] == '/' && token[1]-from > 1; !isComment {
			read = append(read, token)
		}
	}
	text := func(i int) string {
		if i < 0 || i >= len(read) {
			return ""
		}
		return string(file.Content[read[i][0]:read[i][1]])
	}
	i, need := len(read)-1, needs.FindStringSubmatch(message)
	if method := methodFault.FindStringSubmatch(message); method != nil {
		for i > 0 && text(i) != method[1] {
			i--
		}
	} else if !pastItsCause.MatchString(message) {
		return next, message, ""
	}
	if i < 0 {
		return next, message, ""
	}
	place := func(offset int) config.Place { return config.PlaceAt(file.Name, file.Content, offset) }
	found, rest := text(i), string(file.Content[read[i][1]:])
	switch {
	case need != nil && need[1] == "":
		return place(read[i][1]), "the file ends where Cedar needs " + need[2], ""
	case need != nil && need[2] == ";" && i > 0 && (found == "permit" || found == "forbid" || found == "@" && !annotatedCondition.MatchString(rest)):
		return place(read[i-1][1]), "this rule has no ; at its end", ""
	case need != nil:
		message = "found " + found + " where Cedar needs " + need[2]
	case strings.HasSuffix(message, "unexpected effect: "):
		return place(read[i][0]), "the file ends after an annotation", "put that before its rule"
	case atEnd && unfinished.MatchString(found):
		return place(read[i][1]), "the file ends in the middle of a rule", ""
	case !methodFault.MatchString(message):
		message = found + " cannot stand here"
	}
	return place(read[i][0]), message, syntaxAdvice(text(i-1), found)
}

var unfinished = regexp.MustCompile(`^([=!<>]=|&&|\|\||::|[<>{(\[,.!+*-]|in|has|like|is)$`)

var annotatedCondition = regexp.MustCompile(`^\w+(\("(\\.|[^"\\])*"\))?\s*(when|unless|;)`)

var habits = map[string]string{
	"=": "compare with ==", "and": "write &&", "&": "write &&", "or": "write ||", "|": "write ||", "not": "write !(...)",
	"'": `put text in "double quotes"`, "“": `write quotes as ", not “ or ”`, "#": "a comment starts with //", "\u00a0": "that is a no-break space, so type a plain one",
	"null": `Cedar has no null, so test as in "principal has tenant"`, "has": `write it as in "principal has tenant"`,
	"deny": "a rule starts with permit or forbid", "allow": "a rule starts with permit or forbid", "@": "an annotation goes before permit or forbid",
	"[": "only action takes a list here, so put the others in a condition, as in when { principal in [...] }", "/": "Cedar has no division", "%": "Cedar has no division",
	"startswith": `match text as in like "prefix*"`, "endswith": `match text as in like "*suffix"`, "matches": `match text as in like "*part*"`,
}

func syntaxAdvice(before, found string) string {
	lower := strings.ToLower(found)
	switch {
	case habits[lower] != "":
		return habits[lower]
	case slices.Contains([]string{"true", "false", "permit", "forbid", "when", "unless", "principal", "action", "resource", "context"}, lower) && lower != found:
		return "write " + lower
	case slices.Contains([]string{"input", "agent", "scopes", "now", "local", "egress", "labels", "usage"}, found):
		return "write context." + found
	case before == "." && found[0] >= '0' && found[0] <= '9':
		return decimalAdvice
	case found[0] == '"' && (before == "==" || before == "in" || before == "[" || before == ","):
		return `name an entity with its type, as in Action::` + found
	case (before == "==" || before == "!=" || before == "(" || before == "::") && wordStart.MatchString(found):
		return `put text in quotes, as in "` + found + `"`
	}
	return strings.TrimPrefix(config.Suggest(found, slices.Values([]string{"permit", "forbid", "when", "unless", "principal", "action", "resource", "context", "contains", "containsAll", "containsAny"})), "; ")
}

var wordStart = regexp.MustCompile(`^[a-zA-Z]`)
