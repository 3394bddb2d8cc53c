"""Operations that move changes: apply, rollback and discard."""
