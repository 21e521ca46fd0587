package ledger

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const (
	exportFormat = 1
	// closing starts a line of an export's last checkpoint, so that an export cannot be cut at an earlier one.
	closing = "export "
	// maxLine is far above the largest record.
	maxLine = 16 << 20
)

// An entry is one line of an export.
type entry struct {
	Format     int      `json:"toolgate_ledger,omitzero"`
	Pruned     *subtree `json:"pruned,omitzero"`
	Checkpoint string   `json:"checkpoint,omitzero"`
	// Hash tells which record was edited, where a checkpoint only tells that one was.
	Hash   tlog.Hash      `json:"hash,omitzero"`
	Record jsontext.Value `json:"record,omitzero"`
}

func (e entry) write(to *bufio.Writer) error {
	if e.Record != nil {
		// An encoder may spell the record another way.
		_, err := fmt.Fprintf(to, `{"hash":"%v","record":%s}`+"\n", e.Hash, []byte(e.Record))
		return err
	}
	return errors.Join(json.MarshalWrite(to, e), to.WriteByte('\n'))
}

// Export writes the ledger with its proof. It verifies as it goes, and what it wrote before an error does not verify.
func (l *Ledger) Export(to io.Writer) (Verified, error) {
	a, out := &audit{key: l.signer}, bufio.NewWriterSize(to, 1<<16)
	if err := errors.Join(entry{Format: exportFormat}.write(out), l.walk(a, func(e entry) error { return e.write(out) })); err != nil {
		return a.Verified, err
	}
	a.Signed = a.size
	verified, err := a.end()
	if err != nil {
		return verified, err
	}
	if _, err := l.give(&a.tree); err != nil {
		return verified, err
	}
	last, err := l.sign(&a.tree, closing+l.Now().UTC().Format(time.RFC3339)+"\n")
	return verified, errors.Join(err, entry{Checkpoint: last}.write(out), out.Flush())
}

// VerifyExport is Verify for a file of Export's. It needs only the public key.
func VerifyExport(from io.Reader, publicKey, earlier string) (Verified, error) {
	key, err := note.NewVerifier(strings.TrimSpace(publicKey))
	if err != nil {
		return Verified{}, errors.New(`that is not a ledger's public key; "toolgate audit key" prints it`)
	}
	a, err := newAudit(key, earlier)
	if err != nil {
		return Verified{}, err
	}
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxLine)
	var heading struct {
		Format int `json:"toolgate_ledger"`
	}
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &heading) != nil || heading.Format == 0 {
		return Verified{}, errors.Join(lines.Err(), errors.New(`this is not a file that "toolgate audit export" wrote`))
	} else if heading.Format > exportFormat {
		return Verified{}, errors.New("this export is from a later release; use a newer Toolgate")
	}
	if json.Unmarshal(lines.Bytes(), &heading, json.RejectUnknownMembers(true)) != nil {
		return Verified{}, faultf(0, "something was added to the export's heading")
	}
	closed := false
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if closed, err = a.read(lines.Bytes()); err != nil {
			// Anyone can make a record's hash, so only a checkpoint clears those before it.
			if fault, ok := errors.AsType[*Fault](err); ok && fault.Seq > a.Signed+1 {
				fault.text += fmt.Sprintf("; the export is proved only through record %d", a.Signed)
			}
			return a.Verified, err
		}
	}
	if err := lines.Err(); err != nil {
		return a.Verified, err
	} else if !closed {
		return a.Verified, faultf(a.Signed+1, "the export is cut short or added to: it does not end in its last checkpoint, and is signed only up to record %d", a.Signed)
	}
	return a.end()
}

// read takes one line, and reports whether that may be the last.
func (a *audit) read(line []byte) (closed bool, _ error) {
	var e entry
	switch err := json.Unmarshal(line, &e, json.RejectUnknownMembers(true)); {
	case err != nil:
	case e.Record != nil && e.Pruned == nil && e.Checkpoint == "":
		if _, err := a.add(e.Record, func(leaf tlog.Hash) error {
			if leaf != e.Hash {
				return edited(a.size + 1)
			}
			return nil
		}); err != nil {
			return false, err
		}
		return false, a.added(e.Record)
	case e.Record != nil:
	case e.Pruned != nil:
		return false, a.pruned(*e.Pruned)
	case e.Checkpoint != "":
		h, err := a.checkpoint(e.Checkpoint)
		return strings.HasPrefix(h.extension, closing), err
	}
	return false, faultf(a.size+1, "record %d was edited, or a line put before it", a.size+1)
}
