# TRANSITION: until sending/monitoring.py is deleted
