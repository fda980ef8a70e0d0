// Deploys what `pokea package` writes, as a nested stack. The template alone describes the stack.

import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { CfnOutput, CfnStack, Fn, Stage, Tags } from "aws-cdk-lib";
import { Asset } from "aws-cdk-lib/aws-s3-assets";
import { Construct } from "constructs";

export interface PokeaProps {
  /** The path of pokea.toml. */
  readonly config: string;
  /** The template's parameters, such as AlarmEmail. Join a list with commas. */
  readonly parameters?: Record<string, string>;
  /** For the stack and its resources. */
  readonly tags?: Record<string, string>;
  /** The `pokea` command, whose version is the one that is deployed. By default it is on PATH. */
  readonly command?: string;
  /** More options for `pokea package`, such as `["--worker", FILE]`. */
  readonly packageOptions?: readonly string[];
}

/** A webhook inbox. Under another id or in another scope it is a new, empty one with a new URL. */
export class Pokea extends Construct {
  /** For `pokea --stack`. */
  readonly stackName: string;
  /** Senders post to this URL followed by /webhooks/SOURCE. */
  readonly endpoint: string;
  private readonly stack: CfnStack;

  constructor(scope: Construct, id: string, props: PokeaProps) {
    super(scope, id);
    const folder = join(Stage.of(this)?.outdir ?? "cdk.out", "pokea");
    const { Template, ...derived } = runPackage(props, folder);
    const clashes = Object.keys(props.parameters ?? {}).filter((name) => name in derived);
    if (clashes.length > 0) {
      throw new Error(
        `Take ${clashes.join(", ")} out of parameters: it follows from the configuration and the packages.`,
      );
    }

    const upload = (name: string, file: string) => new Asset(this, name, { path: join(folder, file) });
    const template = upload("Template", Template);
    const parameters: Record<string, string> = { ...props.parameters, PackageBucket: template.s3BucketName };
    for (const [name, value] of Object.entries(derived)) {
      parameters[name] = name.endsWith("Zip") ? upload(name, value).s3ObjectKey : value;
    }
    // "Default" keeps the stack's name short, which matters because other names are made from it.
    this.stack = new CfnStack(this, "Default", { templateUrl: template.httpUrl, parameters });
    for (const [key, value] of Object.entries(props.tags ?? {})) {
      Tags.of(this).add(key, value);
    }

    this.stackName = Fn.select(1, Fn.split("/", this.stack.ref));
    this.endpoint = this.output("Endpoint");
    new CfnOutput(this, "Stack", { value: this.stackName });
    new CfnOutput(this, "Endpoint", { value: this.endpoint });
  }

  /** One of the template's outputs, such as OperatorPolicy or AlarmTopic. */
  output(name: string): string {
    return this.stack.getAtt(`Outputs.${name}`).toString();
  }
}

/** The template's file, and the parameters that follow from the configuration and the packages. */
type Manifest = { Template: string } & Record<string, string>;

function runPackage(props: PokeaProps, folder: string): Manifest {
  const options = ["--json", "--config", props.config, "--out", folder, ...(props.packageOptions ?? [])];
  const printed = execFileSync(props.command ?? "pokea", ["package", ...options], {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
  return JSON.parse(printed) as Manifest;
}
