"""Tables for people and portals: results by file, activity, NABat uploads and Darwin Core."""
