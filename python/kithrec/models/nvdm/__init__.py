"""The neural variational document model."""
