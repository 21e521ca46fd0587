package store

import (
	"context"
	"database/sql"
	"sync"
)

// prepared is a session that prepares each statement once, as PostgreSQL's driver does by itself.
type prepared struct {
	session
	statements sync.Map
}

func (d *dialect) statementsOn(s session) statements {
	if !d.prepares {
		s = &prepared{session: s}
	}
	return statements{s, d.patience}
}

func (p *prepared) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	cached, ok := p.statements.Load(query)
	if !ok {
		statement, err := p.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		if cached, ok = p.statements.LoadOrStore(query, statement); ok {
			_ = statement.Close()
		}
	}
	statement, _ := cached.(*sql.Stmt)
	return statement, nil
}

func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	statement, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(ctx, args...)
}

func (p *prepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	statement, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.ExecContext(ctx, args...)
}

func (s *statements) release() {
	if p, ok := s.session.(*prepared); ok {
		for _, statement := range p.statements.Range {
			if statement, ok := statement.(*sql.Stmt); ok {
				_ = statement.Close()
			}
		}
	}
}
