"""External validation: can a saved model of a table or a series be used at another site?"""
