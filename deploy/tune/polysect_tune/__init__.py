"""Tunes a chat model with QLoRA on the rows that `polysect dataset` exports."""
