"""The viewer. The notebook widget and the offline HTML page share one front end.

The user's `actions` change a `View`, and a `Journey` keeps the earlier views for Back. `frame` turns a view into JSON,
which the front end displays.
"""
