configfile: f"{workflow.basedir}/config/config.yaml"


include: "workflow/main.smk"
