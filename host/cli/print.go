package cli

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize/english"
)

// visible spells out whatever a terminal would act on or hide, as JSON would
// escape it, so that JSON stays JSON. keep lists the exceptions.
func visible(text, keep string) string {
	var out strings.Builder
	for _, r := range text {
		if shows(r) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func shows(r rune) bool {
	return unicode.IsPrint(r) && (r <= unicode.MaxASCII || !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}

// say prints one line for a person. No value in it can start another.
func (a *app) say(format string, args ...any) {
	_, _ = fmt.Fprintln(a.out, visible(fmt.Sprintf(format, args...), ""))
}

// tell prints a line beside the output, for a person.
func tell(format string, args ...any) {
	fmt.Fprintln(os.Stderr, visible(fmt.Sprintf(format, args...), ""))
}

func (a *app) emit(value any) error {
	encoded, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		a.say("%s", encoded)
	}
	return err
}

// done prints what a verb did, as JSON or as one line.
func (a *app) done(value any, format string, args ...any) error {
	if a.json {
		return a.emit(value)
	}
	a.say(format, args...)
	return nil
}

// list prints items as JSON Lines, or as a table with a row for each.
func list[T any](a *app, items []T, header string, row func(T) []string) error {
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	if !a.json {
		_, _ = fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	}
	for _, item := range items {
		if a.json {
			if err := a.emit(item); err != nil {
				return err
			}
			continue
		}
		cells := row(item)
		for i, cell := range cells {
			cells[i] = visible(cell, "")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func (a *app) printError(err error) {
	fmt.Fprintln(os.Stderr, "toolgate:", visible(strings.TrimSpace(err.Error()), "\n\t"))
}

func count(n int, thing string) string { return fmt.Sprint(n, " ", english.PluralWord(n, thing, "")) }

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// until is moment for an expiry, of which there may be none.
func until(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return moment(t)
}

var shellWord = regexp.MustCompile(`^[\w./:@-]+$`)

func shellQuote(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// notes is the operator's log in a short-lived verb, where the result already says when and what.
type notes struct {
	// live is for "dev", which shows a plugin's debug lines too, and has calls and refusals from the ledger.
	live bool
}

func (n notes) Enabled(_ context.Context, level slog.Level) bool {
	return n.live || level >= slog.LevelInfo
}
func (n notes) WithAttrs([]slog.Attr) slog.Handler { return n }
func (n notes) WithGroup(string) slog.Handler      { return n }

func (n notes) Handle(_ context.Context, r slog.Record) error {
	if n.live && slices.Contains([]string{"a call ended", "a call was stopped", "a request was refused"}, r.Message) {
		return nil
	}
	parts := []string{"note", r.Message}
	if r.Level >= slog.LevelWarn {
		parts[0] = "warning"
	}
	for attr := range r.Attrs {
		if value := strings.TrimSpace(attr.Value.String()); value != "" && !slices.Contains([]string{"code", "tool", "user", "correlation_id"}, attr.Key) {
			parts = append(parts, value)
		}
	}
	tell("%s", strings.Join(parts, ": "))
	return nil
}
