"""What a command says of its process, before the converter is imported."""

# Set where no program and no plug-in can look at the table of makers, so that it need hold only a model's own.
loads_makers_on_demand = False
