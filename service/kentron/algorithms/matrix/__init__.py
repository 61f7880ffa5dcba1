"""Operations on a matrix's rows, columns and labels that every method uses."""
