package rolecast

import "context"

// Skills gives the skills that a caller can see. The caller may be nil.
func (s *Session) Skills(ctx context.Context, caller *Caller) ([]SkillDefinition, error) {
	return ask[[]SkillDefinition](ctx, s, "skills", SkillsParams{Caller: caller})
}

// AddSkill registers a skill for the runs that start from now on. If owner is not empty, only that caller can see it.
func (s *Session) AddSkill(ctx context.Context, skill SkillDefinition, owner string) error {
	_, err := ask[any](ctx, s, "addSkill", AddSkillParams{Skill: skill, Owner: owner})
	return err
}

// RemoveSkill takes a skill from the runs that start from now on. The owner of a public one is empty.
func (s *Session) RemoveSkill(ctx context.Context, name, owner string) error {
	_, err := ask[any](ctx, s, "removeSkill", RemoveSkillParams{Name: name, Owner: owner})
	return err
}

// Declared gives what a skill or a plugin declares, and whether that is approved.
func (s *Session) Declared(ctx context.Context, name string) (Declared, error) {
	return ask[Declared](ctx, s, "declared", DeclaredParams{Name: name})
}

// ApproveSkill approves what a skill or a plugin declares, in this workspace and until its files change.
func (s *Session) ApproveSkill(ctx context.Context, name string) (Declared, error) {
	return ask[Declared](ctx, s, "approveSkill", ApproveSkillParams{Name: name})
}

// RevokeSkill takes that approval back.
func (s *Session) RevokeSkill(ctx context.Context, name string) (Declared, error) {
	return ask[Declared](ctx, s, "approveSkill", ApproveSkillParams{Name: name, Revoke: Ptr(true)})
}
