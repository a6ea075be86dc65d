"""Read tables as users save and type them: text or workbook cells, numbers and dates."""
