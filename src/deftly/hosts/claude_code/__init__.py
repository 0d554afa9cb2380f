"""A `UserPromptSubmit` hook that gives Claude Code the descriptions which fit each prompt."""
