"""The only place where cluster objects become typed values. A view keeps just the fields that decisions need."""
