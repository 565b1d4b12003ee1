"""What people do with counts and ids: chunk a document, fit a chat, feed a model."""
